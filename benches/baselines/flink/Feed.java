import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.streaming.api.functions.source.legacy.SourceFunction.SourceContext;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;

/** A {@link Replay} into a Flink source, with a watermark after each chunk. */
abstract class Feed extends Replay {
    /** The sink completes this when its watermark reaches {@link #drainedAt}. */
    final CompletableFuture<Answer> answer = new CompletableFuture<>();
    volatile long drainedAt = Long.MAX_VALUE;
    SourceContext<RowData> out;

    Feed(long[] ts) {
        super(ts);
    }

    /** The tables and views that queries read. */
    abstract List<String> declarations();

    /** One event, in a row that is reused. */
    abstract RowData row(int event);

    /** Encodes the text now, before threads share it. */
    static StringData encoded(String text) {
        StringData data = StringData.fromString(text);
        data.toBytes();
        return data;
    }

    @Override
    final void send(int from, int to) {
        synchronized (out.getCheckpointLock()) {
            for (int i = from; i < to; i++) {
                out.collect(row(i));
            }
            out.emitWatermark(new Watermark(ts[to - 1] + clockShift - 1));
        }
    }

    @Override
    final Answer drain(long lastTime) {
        drainedAt = lastTime + DRAIN_MS / 2; // An interval join holds the watermark back a little.
        synchronized (out.getCheckpointLock()) {
            out.emitWatermark(new Watermark(lastTime + DRAIN_MS));
        }
        return answer.join();
    }
}
