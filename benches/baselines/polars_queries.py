"""The oracle's queries, in the forms that suit Polars."""

import polars as pl


def polars_queries(readings: pl.LazyFrame, devices: pl.LazyFrame) -> dict[str, pl.LazyFrame]:
    ts, value = pl.col("ts"), pl.col("value")

    def pairs(offset: int, width: int) -> pl.LazyFrame:
        """Each kind 1 reading with the kind 2 readings in the two buckets from ts + offset."""
        first, second = (readings.filter(pl.col("kind") == kind) for kind in (1, 2))
        a = pl.concat(first.with_columns(bucket=(ts + offset) // width + n) for n in (0, 1))
        b = second.with_columns(bucket=ts // width)
        return a.join(b, on=["device", "bucket"], suffix="_b").rename({"id": "a_id"})

    running = readings.with_columns(arrived=value.cum_sum().over("device"))
    expired = running.select("device", ts + 60_000, expired="arrived")
    gap = pl.col("ts_b") - ts
    return {
        "copy": readings,
        "filter": readings.filter(value >= 80, pl.col("qty") > 50).select("id", "device", amount=value * pl.col("qty")),
        "tumble": readings.group_by(ts // 10_000, "device")
        .agg(n=pl.len(), avg_value=value.mean(), min_value=value.min(), max_value=value.max())
        .drop("ts"),
        "slide": running.join_asof(expired, on="ts", by="device", check_sortedness=False)
        .select("id", "device", total=pl.col("arrived") - pl.col("expired").fill_null(0))
        .filter(pl.col("total") > 4150),
        "lookup": readings.join(devices, on="device")
        .filter(value > pl.col("limit_value"))
        .select("id", "device", "site", "value"),
        "surge": readings.select(
            "id",
            "device",
            "value",
            prev1=value.shift(1).over("device"),
            prev2=value.shift(2).over("device"),
        ).filter(value > pl.col("prev1") + 69, value > pl.col("prev2") + 69),
        "pattern": pairs(0, 5000)
        .filter(pl.col("id_b") > pl.col("a_id"), gap < 5000, pl.col("value_b") > value)
        .group_by("a_id")
        .agg(b_id=pl.col("id_b").min(), device=pl.col("device").first()),
        "join": pairs(-1000, 2000).filter(gap.abs() < 1000).select("a_id", b_id="id_b", device="device"),
    }
