with counts as (
  select auction, count(*) as num, window_start, window_end
  from table(hop(table bid, descriptor(ts), interval '2' second, interval '10' second))
  group by auction, window_start, window_end)
select c.auction, c.num
from counts c
join (select max(num) as most, window_start, window_end from counts group by window_start, window_end) m
  on c.window_start = m.window_start and c.window_end = m.window_end and c.num >= m.most
