select auction, num
from (select auction, count(*) as num, ts // 2000 - back as hop from bid, range(5) backs(back) group by all)
qualify num = max(num) over (partition by hop)
