import module java.base;

/**
 * Checks and times an engine in one deployment, because a new one would throw away the JIT's work.
 *
 * <p>The first -Dchecked events give the answer. Then the input goes round, later on the clock each lap, in spans of
 * -Dspan seconds. That stops once -Dwarm seconds have passed and the rate has stopped rising, or at twice that time.
 */
abstract class Replay {
    /** Longer than every window, and a multiple of every tumbling window's size. */
    static final long DRAIN_MS = 600_000;
    private static final int CHUNK_EVENTS = 4096;
    private static final int CHECKED_EVENTS = Integer.getInteger("checked", 1_000_000);
    /** A slow query is checked on fewer events. */
    private static final double CHECK_SECONDS = 10;
    private static final int COUNTED_SPANS = 3;
    private static final double STILL_RISING = 1.05;

    /** The times of the input's events, to which {@link #clockShift} is added. */
    final long[] ts;
    long clockShift;
    int lap;
    private int next;

    Replay(long[] ts) {
        this.ts = ts;
    }

    abstract void send(int from, int to);

    /** Moves the clock {@link #DRAIN_MS} past the last event's time, and waits for the answer. */
    abstract Answer drain(long lastTime);

    /** Prints the best rate of the last spans, with the answer. */
    final void measure() {
        double warm = Double.parseDouble(System.getProperty("warm"));
        double span = Double.parseDouble(System.getProperty("span"));
        System.gc(); // Moves the input to the old generation, so that no span copies it.
        double start = seconds();
        int most = Math.min(ts.length, CHECKED_EVENTS);
        while (next < most && seconds() - start < CHECK_SECONDS) {
            sendChunk(most);
        }
        int checked = next;
        Answer answer = drain(ts[checked - 1] + clockShift);
        clockShift += 2 * DRAIN_MS;

        List<Double> rates = new ArrayList<>();
        while (rates.size() < COUNTED_SPANS || seconds() - start < (isRising(rates) ? 2 * warm : warm)) {
            rates.add(rateOver(span));
            System.err.printf(Locale.ROOT, "at %.1f s: %.0f events/s%n", seconds() - start, rates.getLast());
        }
        answer.print(Collections.max(rates.reversed().subList(0, COUNTED_SPANS)), checked);
    }

    private static boolean isRising(List<Double> rates) {
        return rates.getLast() > STILL_RISING * Collections.max(rates.subList(0, rates.size() - 1));
    }

    private double rateOver(double span) {
        double start = seconds();
        long events = 0;
        while (seconds() - start < span) {
            if (next == ts.length) {
                next = 0;
                lap++;
                clockShift += ts[ts.length - 1] - ts[0] + 1;
            }
            events += sendChunk(ts.length);
        }
        return events / (seconds() - start);
    }

    private int sendChunk(int end) {
        int from = next;
        next = Math.min(end, from + CHUNK_EVENTS);
        send(from, next);
        return next - from;
    }

    private static double seconds() {
        return System.nanoTime() / 1e9;
    }
}
