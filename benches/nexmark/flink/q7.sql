select b.auction, b.price, b.bidder, b.ts, b.extra
from bid b
join (
  select max(price) as highest, window_end
  from table(tumble(table bid, descriptor(ts), interval '10' second))
  group by window_start, window_end) m on b.price = m.highest
where b.ts >= m.window_end - interval '10' second and b.ts < m.window_end
