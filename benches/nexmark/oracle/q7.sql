select auction, price, bidder, ts, extra
from bid
qualify price = max(price) over (partition by ts // 10000)
