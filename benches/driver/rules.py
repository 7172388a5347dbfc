"""Sets of filter statements on the readings, drawn from a seed, in EPL and as the oracle's SQL."""

from collections.abc import Callable
from pathlib import Path
from random import Random

from driver.dataset import Dataset
from driver.paths import cached

RULES = 1000
SCHEMA = """@public @buseventtype
create schema readings(ts long, id long, device string, kind int, value double, qty int);
"""

# Draws a condition that EPL and SQL spell alike, given the number of devices.
Rule = Callable[[Random, int], str]


def device_limit(random: Random, keys: int) -> str:
    threshold = random.choice([f"value > {random.randint(70, 98)}", f"value < {random.randint(2, 30)}"])
    return f"device = 'dev-{random.randrange(keys):06d}' and {threshold}"


def extreme(random: Random, _keys: int) -> str:
    margin = random.randint(10, 150) / 100
    value = random.choice([f"value > {100 - margin:.2f}", f"value < {margin:.2f}"])
    return f"{value} and qty > {random.randint(90, 99)}"


def band(random: Random, _keys: int) -> str:
    low = random.uniform(0, 99.8)
    return f"value between {low:.2f} and {low + random.uniform(0.02, 0.1):.2f}"


def kind_limit(random: Random, _keys: int) -> str:
    return (
        f"kind = {random.randrange(10)} and value > {random.uniform(98, 99.9):.1f} and qty >= {random.randint(50, 95)}"
    )


def watch_list(random: Random, keys: int) -> str:
    devices = ", ".join(f"'dev-{key:06d}'" for key in random.sample(range(keys), min(keys, random.randint(2, 6))))
    return f"device in ({devices}) and kind = {random.randrange(10)}"


RULE_SETS: dict[str, list[Rule]] = {
    "device and threshold": [device_limit],
    "thresholds and ranges": [extreme, band],
    "mixed": [device_limit, extreme, band, kind_limit, watch_list],
}


def rule_files(name: str, data: Dataset) -> tuple[Path, Path]:
    """The model, and the oracle's queries."""

    def write(out: Path) -> None:
        random = Random(data.seed)
        conditions = [random.choice(RULE_SETS[name])(random, data.keys) for _ in range(RULES)]
        rules = [(n, f"select {n} as rule_id, id, value from readings", test) for n, test in enumerate(conditions)]
        (out / "rules.epl").write_text(
            SCHEMA + "".join(f"@name('rule{n}') {head}({test});\n" for n, head, test in rules)
        )
        (out / "rules.sql").write_text("".join(f"{head} where {test};\n" for _, head, test in rules))

    folder = cached(f"rules/{name.replace(' ', '-')}-keys{data.keys}-seed{data.seed}", [Path(__file__)], write)
    return folder / "rules.epl", folder / "rules.sql"
