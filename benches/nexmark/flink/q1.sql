select auction, bidder, 0.908e0 * price as price, ts, extra from bid
