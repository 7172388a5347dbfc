select distinct p.id, p.name, p.ts // 10000 * 10000 as starttime
from person p join auction a on p.id = a.seller and p.ts // 10000 = a.ts // 10000
