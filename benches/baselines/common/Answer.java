import java.util.Locale;

/** The count and the {@link Checksum} of a query's rows. */
record Answer(long rows, long checksum) {
    /** The line that the driver reads. The answer is to the first {@code events} events. */
    void print(double figure, int events) {
        System.out.printf(Locale.ROOT, "result %.0f %d %016x %d%n", figure, rows, checksum, events);
    }
}
