-- The table that Flink's updates add up to. Its average of integers is an integer.
select category, (sum(price) // count(*))::bigint as price from (
  select a.category, max(b.price) as price
  from auction a join bid b on a.id = b.auction
  where b.ts between a.ts and a.expires
  group by a.id, a.category)
group by category
