-- X excludes B by its condition: a reluctant X*? gave a later B in some matches.
select a_id, b_id, device
from (select id, device, kind, val, rt from readings where kind in (1, 2))
match_recognize (
  partition by device order by rt
  measures A.id as a_id, B.id as b_id
  after match skip to next row
  pattern (A X* B) within interval '5' second
  define A as A.kind = 1,
    X as X.kind <> 2 or X.val <= A.val,
    B as B.kind = 2 and B.val > A.val)
