-- The answer to tumble.xml: after each reading, its device's statistics so far in that 10 s.
select id + 1 as eventNumber, device, count(*) over w as n, sum(value) over w / n as avg_value,
       min(value) over w as min_value, max(value) over w as max_value
from readings
window w as (partition by (ts - (select min(ts) from readings)) // 10000, device order by id rows unbounded preceding)
