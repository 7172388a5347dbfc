-- Every update of the table that q4-final.sql gives.
with valid as (
  select b.seq, a.category, b.price,
    max(b.price) over (partition by a.id order by b.seq rows between unbounded preceding and 1 preceding) as beaten
  from auction a join bid b on a.id = b.auction
  where b.ts between a.ts and a.expires)
select category, (sum(price - coalesce(beaten, 0)) over w)::double / count(*) filter (beaten is null) over w as price
from valid
where beaten is null or price >= beaten
window w as (partition by category order by seq)
