"""A model whose weights pass what a FlatBuffer or a protobuf can hold."""

import shutil
import unittest

import numpy as np
from command import CommandTest
from onnx import TensorProto
from onnx_models import Net

WIDTH, LAYERS = 8192, 12  # 3 GiB of float32.


class LargeModelTest(CommandTest):
    def test_three_gigabytes_of_weights_convert_and_run(self):
        if shutil.disk_usage(self.folder).free < 8 << 30:
            self.skipTest("it needs 8 GiB of disk")
        net = Net()
        y = net.input(1, WIDTH)
        expected = net.values[0]
        with (self.folder / "weights").open("wb") as file:
            for layer in range(LAYERS):
                weights = net.random.random((WIDTH, WIDTH), np.float32)
                weights -= 0.5
                weights /= 16
                place = {"location": "weights", "offset": file.tell(), "length": weights.nbytes}
                tensor = TensorProto(name=f"w{layer}", dims=weights.shape, data_type=1)
                tensor.data_location = TensorProto.EXTERNAL
                for key, value in place.items():
                    tensor.external_data.add(key=key, value=str(value))
                net.constants.append(tensor)
                weights.tofile(file)
                y = net.op("Tanh", net.op("Gemm", y, tensor.name, transB=1))
                expected = np.tanh(expected @ weights.T)
        self.octavo("convert", net.save(self.folder / "large.onnx", y), "-o", "large.octavo")
        (self.folder / "weights").unlink()
        self.assertGreater((self.folder / "large.octavo").stat().st_size, 3 << 30)
        (found,) = self.run_model("large.octavo", net.values)
        np.testing.assert_allclose(found[0], expected, atol=1e-3)
        timing = self.json("large.octavo", "--seconds", "0.1", program="-bench")
        self.assertLess(timing["resident_bytes"], 1.2 * (3 << 30))


if __name__ == "__main__":
    unittest.main()
