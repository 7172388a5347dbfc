"""Write Nexmark's input as Arrow files: `person`, `auction` and `bid`, in the proportions 1:3:46.

Every row has its time `ts`, and its place `seq` among the events of all three streams.
"""

import argparse
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Integers = NDArray[np.int64]

BATCH_ROWS = 65_536
START_MS = 1_700_000_000_000
EVENTS_PER_MS = 10
PEOPLE, AUCTIONS, BIDS = 1, 3, 46
ROUND = PEOPLE + AUCTIONS + BIDS
FIRST_ID, FIRST_CATEGORY, CATEGORIES = 1000, 10, 5
ACTIVE_PEOPLE, OPEN_AUCTIONS = 1000, 100
# One id in this many takes its turn at being hot.
HOT_EVERY = 100
# An event may name a person or auction that is this many ids in the future.
ID_LEAD = 10
DISTINCT_TEXTS = 10_000
FIRST_NAMES = ("Amara", "Bruno", "Chen", "Dalia", "Emil", "Farah", "Goran", "Hana", "Ivo", "Julia", "Kofi")
LAST_NAMES = ("Alvarez", "Brandt", "Costa", "Dubois", "Eriksen", "Fischer", "Gupta", "Haddad", "Ito")
CITIES = ("Tucson", "Fresno", "Oakland", "Boise", "Eugene", "Salem", "Spokane", "Tacoma", "Casper", "Laramie")
STATES = ("AZ", "CA", "ID", "OR", "WA", "WY")
HOT_CHANNELS = ("search", "social", "email", "app")


class Generator:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng([seed, 2])

    def words(self, shortest: int, longest: int) -> list[str]:
        letters = "".join(self.rng.choice(list(ascii_lowercase), DISTINCT_TEXTS * longest))
        lengths = self.rng.integers(shortest, longest + 1, DISTINCT_TEXTS)
        return [letters[n * longest : n * longest + length] for n, length in enumerate(lengths)]

    def pick(self, texts: list[str] | tuple[str, ...], count: int) -> pa.Array:
        return pa.array(texts).take(self.rng.integers(0, len(texts), count))

    def prices(self, count: int) -> Integers:
        """In cents, spread evenly over the orders of magnitude from a dollar to a million."""
        return np.rint(100 * 10 ** self.rng.uniform(0, 6, count)).astype(np.int64)

    def ids(self, newest: Integers, recent: int, hot_share: float, hot_offset: int = 0) -> Integers:
        """The hot id of the moment, or else any recent one."""
        hot = newest // HOT_EVERY * HOT_EVERY + hot_offset
        other = self.rng.integers(np.maximum(newest - recent, 0), newest + ID_LEAD + 1)
        return FIRST_ID + np.where(self.rng.random(len(newest)) < hot_share, hot, other)

    def people(self, seq: Integers) -> dict[str, object]:
        count = len(seq)
        cards = self.rng.integers(0, 10_000, (DISTINCT_TEXTS, 4))
        return {
            "id": FIRST_ID + np.arange(count),
            "name": self.pick([f"{first} {last}" for first in FIRST_NAMES for last in LAST_NAMES], count),
            "email": self.pick([f"{word}@example.com" for word in self.words(3, 7)], count),
            "credit_card": self.pick([" ".join(f"{part:04d}" for part in card) for card in cards], count),
            "city": self.pick(CITIES, count),
            "state": self.pick(STATES, count),
            "extra": self.pick(self.words(110, 160), count),
        }

    def auctions(self, seq: Integers) -> dict[str, object]:
        count = len(seq)
        initial = self.prices(count)
        mean_length_ms = OPEN_AUCTIONS * ROUND // AUCTIONS // EVENTS_PER_MS
        return {
            "id": FIRST_ID + np.arange(count),
            "item": self.pick(self.words(3, 20), count),
            "description": self.pick(self.words(3, 100), count),
            "initial_bid": initial,
            "reserve": initial + self.prices(count),
            "expires": times(seq) + 1 + self.rng.integers(0, 2 * mean_length_ms, count),
            "seller": self.ids(seq // ROUND, ACTIVE_PEOPLE, hot_share=0.75),
            "category": FIRST_CATEGORY + self.rng.integers(0, CATEGORIES, count),
            "extra": self.pick(self.words(310, 470), count),
        }

    def bids(self, seq: Integers) -> dict[str, object]:
        count = len(seq)
        names = [*HOT_CHANNELS, *(f"channel-{n}" for n in range(len(HOT_CHANNELS), DISTINCT_TEXTS))]
        urls = [f"https://auctions.example.com/{word}/item?channel={n}" for n, word in enumerate(self.words(9, 17))]
        channel = self.rng.integers(0, np.where(self.rng.random(count) < 0.5, len(HOT_CHANNELS), len(names)))
        return {
            "auction": self.ids((seq // ROUND + 1) * AUCTIONS - 1, OPEN_AUCTIONS, hot_share=0.5),
            "bidder": self.ids(seq // ROUND, ACTIVE_PEOPLE, hot_share=0.75, hot_offset=1),
            "price": self.prices(count),
            "channel": pa.array(names).take(channel),
            "url": pa.array(urls).take(channel),
            "extra": self.pick(self.words(54, 82), count),
        }


def times(seq: Integers) -> Integers:
    return START_MS + seq // EVENTS_PER_MS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, required=True, help="number of events in all")
    parser.add_argument("--seed", type=int, default=1, help="random seed")
    parser.add_argument("--out", type=Path, required=True, help="folder to write into")
    args = parser.parse_args()

    args.out.mkdir(parents=True, exist_ok=True)
    generator = Generator(args.seed)
    stream_of = np.resize(np.repeat([0, 1, 2], [PEOPLE, AUCTIONS, BIDS]), args.rows)
    streams = {"person": generator.people, "auction": generator.auctions, "bid": generator.bids}
    for stream, (name, columns) in enumerate(streams.items()):
        seq = np.flatnonzero(stream_of == stream)
        table = pa.table({"seq": seq, "ts": times(seq), **columns(seq)})
        with pa.ipc.new_file(args.out / f"{name}.arrow", table.schema) as writer:
            writer.write_table(table, BATCH_ROWS)


if __name__ == "__main__":
    main()
