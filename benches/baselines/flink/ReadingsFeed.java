import java.util.List;
import org.apache.flink.table.data.BoxedWrapperRowData;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;

/** The input of the seven workloads. */
final class ReadingsFeed extends Feed {
    private final Readings data;
    private final StringData[] names;
    private final BoxedWrapperRowData row = new BoxedWrapperRowData(6);

    ReadingsFeed(Readings data) {
        super(data.ts);
        this.data = data;
        names = new StringData[data.devices.size()];
        for (int i = 0; i < names.length; i++) {
            Readings.Device d = data.devices.get(i);
            names[i] = encoded(d.name());
            DeviceTable.ROWS.put(names[i], List.of(GenericRowData.of(names[i], encoded(d.site()), d.limit())));
        }
    }

    @Override
    List<String> declarations() {
        return List.of("""
            create table readings (rt timestamp(3), id bigint, device string, kind int, val double, qty int,
              pt as proctime(), watermark for rt as source_watermark()) with ('connector' = 'bench')""",
            "create table devices (device string, site string, limit_value double) with ('connector' = 'bench')");
    }

    @Override
    RowData row(int i) {
        row.setNonPrimitiveValue(0, TimestampData.fromEpochMillis(ts[i] + clockShift));
        row.setLong(1, data.id[i]);
        row.setNonPrimitiveValue(2, names[data.device[i]]);
        row.setInt(3, data.kind[i]);
        row.setDouble(4, data.value[i]);
        row.setInt(5, data.qty[i]);
        return row;
    }
}
