select a.id as a_id, b.id as b_id, a.device
from readings a, readings b
where a.kind = 1 and b.kind = 2 and a.device = b.device
  and b.rt between a.rt - interval '0.999' second and a.rt + interval '0.999' second
