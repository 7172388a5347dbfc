select auction, bidder, price, ts, extra from bid
