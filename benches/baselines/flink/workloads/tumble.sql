select device, count(*) as n, avg(val) as av, min(val) as mn, max(val) as mx
from table(tumble(table readings, descriptor(rt), interval '10' second))
group by window_start, window_end, device
