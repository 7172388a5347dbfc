-- A RANGE frame also takes in later readings of the same ms, so a few more rows pass.
select * from (
  select id, device, sum(val) over (partition by device order by rt
    range between interval '59.999' second preceding and current row) as total
  from readings)
where total > 4150
