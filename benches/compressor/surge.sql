select id, ts, compressor, lag(pressure) over w - pressure as pressure_drop, lag(flow) over w - flow as flow_drop
from readings
window w as (partition by compressor order by id)
qualify pressure_drop >= 50 and flow_drop >= 1000
