"""Runs examples/sentence_embeddings as its README says, and holds it to ONNX Runtime's float."""

import re
import shlex
import subprocess
import sys
import unittest

import numpy as np
import onnxruntime
from command import CORPUS, ROOT, CommandTest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

EXAMPLE = ROOT / "examples" / "sentence_embeddings"
MINILM = "Xenova/all-MiniLM-L6-v2"


def documented_arguments():
    text = (EXAMPLE / "README.md").read_text().replace("\\\n", "")
    return shlex.split(re.search(r"^python \S+/embed\.py (.*)", text, re.MULTILINE)[1])


def float_cosines(query, sentences):
    """From one padded batch, so by another route than the example's."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.enable_padding()
    ids = np.array([tokens.ids for tokens in tokenizer.encode_batch([query, *sentences])])
    inputs = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
    session = onnxruntime.InferenceSession(hf_hub_download(MINILM, "onnx/model.onnx"))
    (states,) = session.run(None, inputs)
    sums = (states * np.sign(ids)[..., None]).sum(1)
    sums /= np.linalg.norm(sums, axis=1, keepdims=True)
    return dict(zip(sentences, sums[1:] @ sums[0], strict=True))


class SentenceEmbeddings(CommandTest):
    def check(self, *flags):
        query, *sentences = documented_arguments()
        command = [sys.executable, "-B", EXAMPLE / "embed.py", query, *sentences, *flags]
        process = subprocess.run(command, capture_output=True, text=True, cwd=self.folder)
        self.assertEqual(process.returncode, 0, process.stderr)
        ranked = [line.split(maxsplit=1) for line in process.stdout.splitlines()]
        expected = float_cosines(query, sentences)
        self.assertEqual([text for _, text in ranked], sorted(expected, key=expected.get)[::-1])
        for cosine, text in ranked:
            self.assertAlmostEqual(float(cosine), expected[text], delta=0.03)
        return process.stderr

    def test_quantizes_once_without_samples(self):
        self.assertIn("Verification", self.check())
        self.assertLess((self.folder / "minilm.octavo").stat().st_size, 26e6)
        self.assertNotIn("Verification", self.check())

    @unittest.skipUnless(CORPUS.is_dir(), "needs ../shared")
    def test_passes_verification_with_samples(self):
        rows = (CORPUS / "text" / "sst2.calibration.tsv").read_text().splitlines()
        text = self.write("text.txt", "\n\n".join(row.split("\t")[0] for row in rows))
        self.assertIn("Verification passed", self.check("--calibration", text))


if __name__ == "__main__":
    unittest.main()
