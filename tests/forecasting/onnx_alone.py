"""A script that runs an exported model with numpy and onnxruntime alone: MODEL FEEDS.npz OUTPUTS.npz."""

import sys

sys.modules.update(dict.fromkeys(["sensorcast", "torch", "pandas", "holidays", "onnx"]))  # importing these now fails

import numpy as np  # noqa: E402
import onnxruntime  # noqa: E402

session = onnxruntime.InferenceSession(sys.argv[1])
names = [output.name for output in session.get_outputs()]
np.savez(sys.argv[3], **dict(zip(names, session.run(None, dict(np.load(sys.argv[2]))), strict=True)))
