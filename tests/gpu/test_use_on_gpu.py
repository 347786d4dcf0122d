"""A GPU gives what the CPU gives. The parity tests run on it too, wherever they name no device."""

import numpy as np
import pytest
from support.sounds import stems
from support.stored import output_of, unpack
from support.transcribe_data import save_pretrained, say

import timbrel

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("kind", ["separate", "transcribe", "speak", "piper", "music", "piano"])
def test_each_kind_of_model_gives_what_a_cpu_gave(tmp_path, kind):
    expected = np.load(unpack(kind, tmp_path) / "expected.npz")["output"]
    found = output_of(timbrel.inspect(tmp_path / "model")["task"], tmp_path / "model", "cuda")
    np.testing.assert_allclose(found, expected, atol=1e-3 * expected.std())


def test_a_trained_separator(trained_run):
    mix = sum(stems(50).values())
    on_gpu, on_cpu = (timbrel.load(trained_run, device=d).separate(mix) for d in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu["vocals"], on_cpu["vocals"], atol=1e-4)


def test_wav2vec2(tmp_path):
    save_pretrained(tmp_path)
    sound = say("abc dcba ab " * 3)
    on_gpu, on_cpu = (timbrel.load(tmp_path, device=d).log_probs(sound) for d in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=2e-4)


def test_the_bundled_pianist_plays_the_same_piece():
    on_gpu, on_cpu = (timbrel.load("piano", device=d).compose(5, seed=1) for d in ("cuda", "cpu"))
    assert len(on_cpu.notes) > 5
    assert on_gpu.notes.tolist() == on_cpu.notes.tolist()
