"""Geofences against Shapely, and geodesics against pyproj."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from command import run
from numpy.typing import NDArray
from pyproj import Geod

Array = NDArray[Any]
GEOD = Geod(ellps="WGS84")


def locate(folder: Path, shapes: Array, xy: Array, options: str, radius: float | None = None) -> dict[str, Any]:
    features = [
        {"type": "Feature", "id": id, "properties": {"radius": radius}, "geometry": shapely.geometry.mapping(shape)}
        for id, shape in enumerate(shapes)
    ]
    (folder / "f.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    pq.write_table(pa.table({"n": np.arange(len(xy)), "x": xy[:, 0], "y": xy[:, 1]}), folder / "p.parquet")
    model = f"""create schema F(id long, shape string, radius double); create schema P(n long, x double, y double);
        @name('o') select n, fence, distance from geofence(P, fences=F, {options}) where fence is not null"""
    run(folder, model, "--input=F=f.geojson", "--input=P=p.parquet", "--output=o=o.parquet")
    table = pq.read_table(folder / "o.parquet")
    return {name: table[name].to_numpy() for name in table.column_names}


def ragged_areas(rng: np.random.Generator) -> Array:
    """Unions of discs less other discs, and so with several parts and with holes."""

    def discs(count: int, radius: float) -> Any:
        return shapely.union_all(shapely.buffer(shapely.points(rng.uniform(0, 40, (count, 2))), radius, quad_segs=5))

    return np.array([shapely.difference(discs(6, 7), discs(25, 1.5)) for _ in range(8)])


@pytest.mark.parametrize(("border", "test"), [("inside", shapely.intersects_xy), ("outside", shapely.contains_xy)])
def test_polygons(tmp_path: Path, border: str, test: Any) -> None:
    rng = np.random.default_rng(1)
    areas = ragged_areas(rng)
    corners = shapely.get_coordinates(areas)
    xy = np.r_[rng.uniform(-10, 50, (20_000, 2)), corners, (corners[1:] + corners[:-1]) / 2]
    rows = locate(tmp_path, areas, xy, f"border='{border}'")
    assert np.array_equal(np.c_[rows["n"], rows["fence"]], np.argwhere(test(areas, xy[:, :1], xy[:, 1:])))


def test_proximity_and_distance_on_a_plane(tmp_path: Path) -> None:
    rng = np.random.default_rng(2)
    shapes = np.r_[ragged_areas(rng), shapely.linestrings(rng.uniform(0, 40, (3, 30, 2)))]
    xy = rng.uniform(-10, 50, (3000, 2))
    rows = locate(tmp_path, shapes, xy, "coordinates='cartesian', proximity=true", radius=1.5)
    points = shapely.points(xy)
    assert np.array_equal(np.c_[rows["n"], rows["fence"]], np.argwhere(shapely.dwithin(shapes, points[:, None], 1.5)))
    outlines = np.r_[shapely.boundary(shapes[:8]), shapes[8:]]
    assert np.allclose(abs(rows["distance"]), shapely.distance(outlines[rows["fence"]], points[rows["n"]]))


def test_circles_on_the_globe(tmp_path: Path) -> None:
    rng, radius = np.random.default_rng(3), 200_000
    centres = np.array([[179.5, 10], [-179.9, -60], [30, 89.5], [0, 0], [-100, -89]])
    starts = rng.choice(centres, 6000)
    reach = radius * np.r_[rng.uniform(0, 2, 3000), 1 + rng.choice([-1e-8, 1e-8], 3000)]
    xy = np.stack(GEOD.fwd(*starts.T, rng.uniform(0, 360, 6000), reach)[:2], axis=1)
    rows = locate(tmp_path, shapely.points(centres), xy, "results='all'", radius)
    assert np.array_equal(rows["n"], np.flatnonzero(reach <= radius))
    assert np.allclose(rows["distance"], reach[rows["n"]], rtol=0, atol=1e-3)


def test_geodesic_functions(tmp_path: Path) -> None:
    a, b, c, d = np.random.default_rng(4).uniform(-1, 1, (4, 2000)) * [[180], [90], [180], [90]]
    pq.write_table(pa.table({"a": a, "b": b, "c": c, "d": d}), tmp_path / "p.parquet")
    model = """create schema P(a double, b double, c double, d double);
        @name('o') select geo_distance(a, b, c, d) as metres, geo_bearing(a, b, c, d) as bearing,
        geo_speed(a, b, cast(0L, timestamp), c, d, cast(3600000L, timestamp)) as kmh from P"""
    run(tmp_path, model, "--input=P=p.parquet", "--output=o=o.parquet")
    rows, (bearings, _, metres) = pq.read_table(tmp_path / "o.parquet"), GEOD.inv(a, b, c, d)
    for name, expected in [("metres", metres), ("bearing", bearings % 360), ("kmh", metres / 1000)]:
        assert np.allclose(rows[name].to_numpy(), expected, rtol=0, atol=1e-6)
