import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.table.connector.source.DynamicTableSource;
import org.apache.flink.table.connector.source.LookupTableSource;
import org.apache.flink.table.connector.source.lookup.LookupFunctionProvider;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.functions.LookupFunction;

/** The lookup workload's table, as a hash map. Public because Flink calls it from generated code. */
@SuppressWarnings("serial")
public record DeviceTable() implements LookupTableSource {
    static final Map<StringData, Collection<RowData>> ROWS = new HashMap<>();

    public static final class Find extends LookupFunction {
        @Override
        public Collection<RowData> lookup(RowData key) {
            return ROWS.get(key.getString(0));
        }
    }

    @Override public LookupRuntimeProvider getLookupRuntimeProvider(LookupContext c) { return LookupFunctionProvider.of(new Find()); }
    @Override public DynamicTableSource copy() { return this; }
    @Override public String asSummaryString() { return "devices"; }
}
