import os

import torch

if not torch.cuda.is_available():  # Triton reads this when a kernel is defined
    os.environ["TRITON_INTERPRET"] = "1"
