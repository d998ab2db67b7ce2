"""Runs examples/chat as its README says, and holds its answers to PyTorch's float model."""

import subprocess
import sys
import unittest

import octavo
import torch
from command import CORPUS, ROOT, CommandTest
from transformers import AutoModelForCausalLM, AutoTokenizer

EXAMPLE = ROOT / "examples" / "chat"
sys.path.append(str(EXAMPLE))
import chat  # noqa: E402

TURNS = ["What is the capital of France?", "And what is the capital of Italy?"]


class Chat(CommandTest):
    def run_example(self, *flags):
        command = [sys.executable, "-B", EXAMPLE / "chat.py", "--max-tokens", "24", *flags]
        process = subprocess.run(
            command, input="\n".join(TURNS), capture_output=True, text=True, cwd=self.folder
        )
        self.assertEqual(process.returncode, 0, process.stderr)
        return process

    def check_answers(self, path):
        tokenizer = AutoTokenizer.from_pretrained(chat.REPOSITORY)
        kept = chat.Chat(octavo.Interpreter(path), tokenizer)
        answers = ["".join(kept.answer(line, 24)) for line in TURNS]
        self.assertIn("Paris", answers[0])
        self.assertIn("Rome", answers[1])

        # A cache that was kept, and one that is filled anew, give the same answer.
        anew = chat.Chat(octavo.Interpreter(path, threads=2), tokenizer)
        anew.messages = kept.messages[:2]
        self.assertEqual("".join(anew.answer(TURNS[1], 24)), answers[1])
        self.assertEqual(anew.cached, kept.cached)

        # The float model finds each token of that answer about as likely as its own choice.
        network = AutoModelForCausalLM.from_pretrained(chat.REPOSITORY, dtype=torch.float32)
        count = len(tokenizer.encode(answers[1])) - 1
        tokens = torch.tensor(kept.cached)
        with torch.no_grad():
            scores = network(tokens[None]).logits[0, -count - 1 : -1]
        chosen = scores.gather(1, tokens[-count:, None])[:, 0]
        self.assertLess((scores.max(1).values - chosen).max(), 1)

        short = chat.Chat(octavo.Interpreter(octavo.load(path, context=80)), tokenizer)
        for line in TURNS * 2:
            self.assertTrue("".join(short.answer(line, 24)))
        self.assertLess(len(short.messages), 8)
        return answers

    @unittest.skipUnless(CORPUS.is_dir(), "needs ../shared")
    def test_quantizes_to_four_bits_on_a_text(self):
        text = (CORPUS / "text" / "wikitext.calibration.txt").read_text(encoding="utf-8")
        path = self.write("text.txt", text[:20000])
        process = self.run_example("--calibration", path, "--recipe", "int4")
        self.assertIn("Verification passed", process.stderr)
        self.assertNotIn("wrote itself", process.stderr)
        self.assertIn("Paris", process.stdout)
        self.assertLess((self.folder / "smollm2.octavo").stat().st_size, 100e6)

    def test_quantizes_once_and_chats(self):
        first = self.run_example()
        self.assertIn("Verification passed", first.stderr)
        self.assertLess((self.folder / "smollm2.octavo").stat().st_size, 150e6)
        answers = self.check_answers(self.folder / "smollm2.octavo")
        self.assertEqual(first.stdout, "".join(f"{answer}\n\n" for answer in answers))
        later = self.run_example()
        self.assertNotIn("Verification", later.stderr)
        self.assertEqual(later.stdout, first.stdout)


if __name__ == "__main__":
    unittest.main()
