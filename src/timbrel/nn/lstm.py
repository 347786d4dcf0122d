"""An LSTM that stays in float32."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence


class LSTM(nn.LSTM):
    """Under any autocast, cuDNN's runs in float16, where small gradients vanish without scaling."""

    def forward(self, x: Tensor | PackedSequence, state: Any = None) -> Any:
        weight = next(self.parameters())
        with torch.autocast(weight.device.type, enabled=False):
            return super().forward(x.to(weight.dtype), state)
