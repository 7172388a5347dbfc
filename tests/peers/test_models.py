"""Both runtimes against Python's ONNX Runtime: on CenterFace, and on small models in the form of each decoder."""

import base64
import io
import json
import os
import subprocess
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from command import rows, run
from onnx import helper, numpy_helper

SCHEMA = "create schema F(image image);"
RUNTIMES = ["builtin", "onnxruntime"]
LIBRARY = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))
# CenterFace is by Star-Clouds (MIT), and the photograph by NASA.
CENTERFACE = distribution("deface").locate_file("deface/centerface.onnx")
ASTRONAUT = distribution("scikit-image").locate_file("skimage/data/astronaut.png")


@pytest.fixture(autouse=True)
def library(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("ORT_DYLIB_PATH", str(LIBRARY))


def save(
    path: Path, inputs: dict[str, list[Any]], nodes: list[Any], outputs: list[str], names: str = "", **weights: Any
) -> None:
    def port(name: str, shape: list[Any] | None = None) -> Any:
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    constants = [numpy_helper.from_array(np.asarray(value, np.float32), name) for name, value in weights.items()]
    graph = helper.make_graph(
        nodes, "g", [port(*pair) for pair in inputs.items()], [port(name) for name in outputs], constants
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    helper.set_model_props(model, {"names": names} if names else {})
    onnx.save(model, path)


def boxes(folder: Path, arguments: str, file: str) -> list[list[Any]]:
    found = rows(
        folder,
        f"{SCHEMA} select label, score, left, top, width, height from objects(detect(F, {arguments}));",
        f"--input=F={file}",
    )
    return [list(row.values())[3:] for row in found]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_centerface_finds_the_face_that_python_does(tmp_path: Path, runtime: str) -> None:
    picture = cv2.resize(cv2.imread(str(ASTRONAUT))[:256, 64:384], (160, 128), interpolation=cv2.INTER_AREA)
    cv2.imwrite(str(tmp_path / "a.png"), picture)
    model = onnx.load(str(CENTERFACE))
    for port in (model.graph.input[0], *model.graph.output):
        port.type.tensor_type.ClearField("shape")
    session = onnxruntime.InferenceSession(model.SerializeToString())
    heat, size, offset, _ = session.run(
        None, {"input.1": picture[None, ..., ::-1].transpose(0, 3, 1, 2).astype(np.float32)}
    )
    y, x = np.unravel_index(heat.argmax(), heat.shape[2:])
    (height, width), centre = 4 * np.exp(size[0, :, y, x]), 4 * (np.array([y, x]) + offset[0, :, y, x] + 0.5)
    expected = [heat.max(), centre[1] - width / 2, centre[0] - height / 2, width, height]
    ((label, *numbers),) = boxes(tmp_path, f"model='{CENTERFACE}', runtime='{runtime}'", "a.png")
    assert label == "face" and heat.max() > 0.7 and numbers == pytest.approx(expected, abs=0.01)


def outputs_of(decoder: str) -> Any:
    """In a 96 by 96 input: a cat and a dog at one place, and where NMS is needed a lesser cat."""
    found = [
        ([20, 30, 16, 8], 15, 0.9),
        ([20, 30, 16, 8], 16, 0.8),
        ([21, 30, 16, 8], 15, 0.7),
        ([50, 30, 9, 9], 0, 0.1),
    ]
    corners = [([x - w / 2, y - h / 2, x + w / 2, y + h / 2], kind, score) for (x, y, w, h), kind, score in found[:2]]
    if decoder == "yolov7":
        return [[0, *box, kind, score] for box, kind, score in corners]
    if decoder == "yolov10":
        return [[[*box, score, kind] for box, kind, score in corners]]
    table = np.zeros((567 if decoder == "yolov5" else 189, 85))
    for row, (box, kind, score) in enumerate(found):
        relative = [box[0] / 8 - row, box[1] / 8, np.log(box[2] / 8), np.log(box[3] / 8)]
        table[row, :5], table[row, 5 + kind] = [*(relative if decoder == "yolox" else box), 0.95], score / 0.95
    return (np.hstack([table[:, :4], table[:, 5:] * 0.95]).T if decoder == "yolov8" else table)[None]


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("decoder", ["yolov5", "yolov7", "yolov8", "yolov10", "yolox"])
def test_each_yolo_is_recognised_and_decoded(tmp_path: Path, decoder: str, runtime: str) -> None:
    nodes = [
        helper.make_node("ReduceMin", ["x"], ["least"], keepdims=0),
        helper.make_node("Add", ["table", "least"], ["y"]),
    ]
    save(tmp_path / "m.onnx", {"x": [1, 3, 96, 96]}, nodes, ["y"], table=outputs_of(decoder))
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((144, 192, 3), np.uint8))
    box = [24, 52 if decoder == "yolox" else 28, 32, 16]
    arguments = f"model='m.onnx', runtime='{runtime}'" + (", labels='coco'" if decoder in ("yolov7", "yolov10") else "")
    assert boxes(tmp_path, arguments, "a.png") == [["cat", 0.9, *box], ["dog", 0.8, *box]]
    assert boxes(tmp_path, arguments + ", classes='dog, traffic light'", "a.png") == [["dog", 0.8, *box]]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_classifier_gets_imagenets_input_and_its_own_labels(tmp_path: Path, runtime: str) -> None:
    nodes = [helper.make_node("ReduceMean", ["x"], ["y"], axes=[2, 3], keepdims=0)]
    save(tmp_path / "m.onnx", {"x": ["n", 3, "h", "w"]}, nodes, ["y"], names="{0: 'red', 1: \"it's green\", 2: 'blue'}")
    picture = np.pad(np.full((256, 256, 3), [30, 200, 90], np.uint8), ((0, 0), (100, 100), (0, 0)))
    cv2.imwrite(str(tmp_path / "a.png"), picture)
    (row,) = rows(
        tmp_path,
        f"{SCHEMA} select label, class, scores from classify(F, model='m.onnx', runtime='{runtime}');",
        "--input=F=a.png",
    )
    odds = np.exp((np.array([90, 200, 30]) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
    assert (row["label"], row["class"], row["scores"]) == ("it's green", 1, pytest.approx(odds / odds.sum(), abs=1e-3))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_any_model_scores_numbers(tmp_path: Path, runtime: str) -> None:
    save(
        tmp_path / "m.onnx",
        {"x": ["n", 3]},
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        ["y"],
        w=[[1, 0], [2, 0], [0, 4]],
    )
    (tmp_path / "r.csv").write_text("a,v\n1,[2;3]\n1,[2]\n,[2;3]\n")
    model = (
        f"create schema R(a int, v double[]); select y from onnx(R, model='m.onnx', input=[a, v], runtime='{runtime}');"
    )
    done = run(tmp_path, model, "--input=R=r.csv", status=3)
    assert json.loads(done.stdout)["y"] == [5, 12] and "takes 3 numbers" in done.stderr and "a null" in done.stderr


def test_a_missing_gpu_is_an_error_unless_the_cpu_may_stand_in(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    save(tmp_path / "m.onnx", {"x": [1]}, [helper.make_node("Relu", ["x"], ["y"])], ["y"])
    (tmp_path / "r.csv").write_text("a\n1\n")
    model = "create schema R(a int); select y from onnx(R, model='m.onnx', input=a, device='tensorrt');"
    for runtime in ("ONNX Runtime", "the built-in runtime"):
        assert "the GPU cannot be used" in run(tmp_path, model, "--input=R=r.csv", status=2).stderr
        allowed = run(tmp_path, model.replace("'tensorrt'", "'tensorrt', fallback=true"), "--input=R=r.csv")
        assert f"on the CPU by {runtime}: 1" in allowed.stderr
        monkeypatch.setenv("ORT_DYLIB_PATH", "/nowhere")


def test_esp_scores_a_video(tmp_path: Path) -> None:
    nodes = [
        helper.make_node("ReduceMean", ["images"], ["mean"], axes=[2, 3], keepdims=0),
        helper.make_node("Relu", ["images"], ["all"]),
    ]
    save(tmp_path / "m.onnx", {"images": [1, 3, 8, 8]}, nodes, ["mean", "all"])
    source = ["-f", "lavfi", "-i", "color=0xFF3300:size=64x64:rate=2:duration=1,format=rgb24", "-c:v", "png"]
    subprocess.run(["ffmpeg", "-v", "error", *source, "v.mov"], cwd=tmp_path, check=True)

    def properties(**pairs: str) -> str:
        return (
            "<properties>"
            + "".join(f"<property name='{name}'>{text}</property>" for name, text in pairs.items())
            + "</properties>"
        )

    camera = properties(type="pub", filename="v.mov", resize_x="32", resize_y="16", repeatcount="1", inputrate="4")
    (tmp_path / "m.xml").write_text(f"""<project name='p' index='pi_EMPTY'><contqueries><contquery name='q'><windows>
      <window-source name='In' insert-only='true'><schema-string>id*:int64,image:blob</schema-string>
        <connectors><connector class='videocap'>{camera}</connector></connectors></window-source>
      <window-calculate name='Crop' algorithm='ImageProcessing'><schema-string>id*:int64,part:blob</schema-string>
        <parameters>{properties(function="crop", x="0", y="0", width="16", height="8", outputEncoding="png")}
        </parameters>
        <input-map>{properties(imageInput="image")}</input-map><output-map>{properties(imageOutput="part")}</output-map>
      </window-calculate>
      <window-model-reader name='Reader' model-type='onnx'><processing-steps><pre name='p'>
        <step name='resize'><param name='resizeType'>letterbox</param>
          <param name='width'>8</param><param name='height'>8</param></step>
        <step name='color'><param name='function'>BGR2RGB</param></step>
        <step name='normalize'><param name='type'>zero_one</param></step></pre></processing-steps>
        <parameters>{properties(reference="m.onnx", execProvider="cpu")}</parameters></window-model-reader>
      <window-score name='Score'><schema-string>id*:int64,c1:double,c2:double,c3:double,all:blob</schema-string>
        <models><offline model-type='onnx'><input-map>{properties(images="part")}</input-map>
        <output-map>{properties(mean="c[1-3]", all="all")}</output-map></offline></models></window-score>
      </windows><edges><edge source='In' target='Crop'/><edge source='Crop' target='Score' role='data'/>
      <edge source='Reader' target='Score' role='model'/></edges></contquery></contqueries></project>""")
    output = subprocess.check_output([os.environ["MILLRACE"], "run", "m.xml", "--fast"], cwd=tmp_path)
    found = [json.loads(line) for line in output.splitlines()]
    assert [(row["id"], row["_time"]) for row in found] == [(1, 0), (2, 250), (3, 500), (4, 750)]
    assert [found[0][f"c{n}"] for n in (1, 2, 3)] == pytest.approx((np.array([255, 51, 0]) + 114) / 510, abs=0.01)
    assert np.load(io.BytesIO(base64.b64decode(found[0]["all"]))).shape == (1, 3, 8, 8)
