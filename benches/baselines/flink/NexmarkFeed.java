import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.table.data.BoxedWrapperRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;

/** Nexmark's three streams as views of one source. Each lap has new people and auctions. */
final class NexmarkFeed extends Feed {
    /** Above every id of the input, and a multiple of q2's divisor. */
    private static final long IDS_PER_LAP = 123_000_000_000L;

    /** A column of strings, or else of times or numbers. Numbers grow by {@code step} each lap. */
    private record Field(StringData[] texts, long[] values, boolean isTime, long step) {}

    private record Stream(String name, String columns, Field[] fields, BoxedWrapperRowData row) {}

    private final List<Stream> streams = new ArrayList<>();
    /** For each event, its stream and its place there. */
    private final byte[] kinds;
    private final int[] indexes;
    private final BoxedWrapperRowData event = new BoxedWrapperRowData(5);

    NexmarkFeed(Path folder) throws IOException {
        super(new long[count(folder)]);
        kinds = new byte[ts.length];
        indexes = new int[ts.length];
        add(new Columns(folder, "person"), "id bigint, name string, email string, credit_card string, city string, "
                + "state string, extra string");
        add(new Columns(folder, "auction"), "id bigint, item string, description string, initial_bid bigint, "
                + "reserve bigint, expires timestamp(3), seller bigint, category bigint, extra string");
        add(new Columns(folder, "bid"), "auction bigint, bidder bigint, price bigint, channel string, url string, "
                + "extra string");
    }

    private static int count(Path folder) throws IOException {
        int events = 0;
        for (String name : List.of("person", "auction", "bid")) {
            events += new Columns(folder, name).longs("seq").length;
        }
        return events;
    }

    private void add(Columns table, String columns) throws IOException {
        long[] places = table.longs("seq");
        long[] times = table.longs("ts");
        for (int i = 0; i < places.length; i++) {
            int place = (int) places[i];
            ts[place] = times[i];
            kinds[place] = (byte) streams.size();
            indexes[place] = i;
        }
        List<Field> fields = new ArrayList<>();
        for (String column : columns.split(", ")) {
            fields.add(field(table, column.split(" ")[0], column.split(" ")[1]));
        }
        var row = new BoxedWrapperRowData(fields.size());
        streams.add(new Stream(table.table(), columns, fields.toArray(Field[]::new), row));
    }

    private static Field field(Columns table, String name, String type) throws IOException {
        if (type.equals("string")) {
            return new Field(table.strings(name, Feed::encoded, StringData[]::new), null, false, 0);
        }
        long step = name.matches("id|seller|auction|bidder") ? IDS_PER_LAP : 0;
        return new Field(null, table.longs(name), type.startsWith("timestamp"), step);
    }

    private TimestampData time(long unshifted) {
        return TimestampData.fromEpochMillis(unshifted + clockShift);
    }

    @Override
    List<String> declarations() {
        var table = new StringBuilder("create table events (kind int, ts timestamp(3), ");
        List<String> statements = new ArrayList<>();
        for (Stream stream : streams) {
            table.append("%s row<%s>, ".formatted(stream.name(), stream.columns()));
            String fields = stream.columns().replaceAll("(\\w+) [^,]+", "e." + stream.name() + ".$1 as $1");
            statements.add("create view %s as select ts, %s from events e where kind = %d"
                    .formatted(stream.name(), fields, statements.size()));
        }
        statements.addFirst(table + "watermark for ts as source_watermark()) with ('connector' = 'bench')");
        return statements;
    }

    @Override
    RowData row(int i) {
        int kind = kinds[i];
        Stream stream = streams.get(kind);
        for (int position = 0; position < stream.fields().length; position++) {
            Field field = stream.fields()[position];
            if (field.texts() != null) {
                stream.row().setNonPrimitiveValue(position, field.texts()[indexes[i]]);
            } else if (field.isTime()) {
                stream.row().setNonPrimitiveValue(position, time(field.values()[indexes[i]]));
            } else {
                stream.row().setLong(position, field.values()[indexes[i]] + lap * field.step());
            }
        }
        event.setInt(0, kind);
        event.setNonPrimitiveValue(1, time(ts[i]));
        for (int other = 0; other < streams.size(); other++) {
            event.setNonPrimitiveValue(2 + other, other == kind ? stream.row() : null);
        }
        return event;
    }
}
