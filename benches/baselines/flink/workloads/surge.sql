-- Arrival order needs neither buffering nor timers.
select * from (
  select id, device, val,
    lag(val, 1) over (partition by device order by pt) as prev1,
    lag(val, 2) over (partition by device order by pt) as prev2
  from readings)
where val > prev1 + 69 and val > prev2 + 69
