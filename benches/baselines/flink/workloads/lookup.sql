select r.id, r.device, d.site, r.val
from readings as r join devices for system_time as of r.pt as d on r.device = d.device
where r.val > d.limit_value
