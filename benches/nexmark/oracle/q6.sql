-- An auction closes when the clock has passed its last millisecond.
with sold as (
  select a.id, a.seller, a.expires, max(b.price) as price
  from auction a join bid b on a.id = b.auction
  where b.ts between a.ts and a.expires
    and a.expires < (select max(ts) from (select ts from bid union all select ts from auction union all select ts from person))
  group by all)
select seller, (sum(price) over w)::double / count(*) over w as price
from sold
window w as (partition by seller order by expires, id rows 9 preceding)
