"""The whole models, with random weights. Each is made on the default device.

`small` keeps a model's operators and shrinks the rest. torchvision and transformers take seconds
to import, so only a model that needs one imports it.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.models.case import MOST_STEPS, Case, Stateful
from benchmarks.models.sdxl import Blocks

PROMPT = 1024
CACHE = PROMPT + 256
assert CACHE >= PROMPT + MOST_STEPS


def _llama_config(layers: int, small: bool) -> Any:
    """Llama-3.2-1B's."""
    import transformers

    return transformers.LlamaConfig(
        vocab_size=256 if small else 128256,
        hidden_size=64 if small else 2048,
        intermediate_size=128 if small else 8192,
        num_hidden_layers=1 if small else layers,
        num_attention_heads=4 if small else 32,
        num_key_value_heads=2 if small else 8,
        max_position_embeddings=131072,
        rms_norm_eps=1e-5,
        tie_word_embeddings=True,
        attn_implementation="sdpa",
    )


class Prefill(nn.Module):
    """Gives what generation needs of a prompt: the last logits, and the keys and values."""

    def __init__(self, config: Any) -> None:
        import transformers

        super().__init__()
        self.llama = transformers.LlamaForCausalLM(config)
        self.new_cache = transformers.DynamicCache

    def forward(self, tokens: Tensor) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        cache = self.new_cache(config=self.llama.config)
        logits = self.llama(tokens, past_key_values=cache, use_cache=True, logits_to_keep=1).logits
        return logits, [(layer.keys, layer.values) for layer in cache.layers]


class Decoding(Stateful):
    """Each step adds a token to a static cache, whose position is a tensor on the device."""

    prompt: Tensor

    def __init__(self, config: Any) -> None:
        import transformers

        super().__init__()
        self.llama = transformers.LlamaForCausalLM(config)
        layers, heads = config.num_hidden_layers, config.num_key_value_heads
        self.register_buffer("prompt", torch.randn(layers, 2, 1, heads, PROMPT, config.head_dim))
        self.cache: Any = None

    def rewind(self) -> None:
        import transformers

        if self.cache is None or self.cache.layers[0].keys.dtype != self.prompt.dtype:
            self.cache = transformers.StaticCache(config=self.llama.config, max_cache_len=CACHE)
        else:
            self.cache.reset()
        for layer, (keys, values) in enumerate(self.prompt):
            self.cache.update(keys, values, layer)

    def forward(self, token: Tensor) -> Any:
        return self.llama(token, past_key_values=self.cache, use_cache=True).logits


class LlamaLayers(nn.Module):
    """The layers without the vocabulary, under a loss of squared distances."""

    def __init__(self, config: Any) -> None:
        import transformers

        super().__init__()
        config.vocab_size = 8
        self.llama = transformers.LlamaModel(config)
        self.llama.embed_tokens = None

    def forward(self, hidden: Tensor, wanted: Tensor) -> Tensor:
        hidden = self.llama(inputs_embeds=hidden, use_cache=False).last_hidden_state
        return functional.mse_loss(hidden.float(), wanted.float())


def llama_prefill(small: bool) -> Case:
    config = _llama_config(4, small)
    tokens = torch.randint(config.vocab_size, (1, 16 if small else PROMPT))
    return Case(Prefill(config).eval(), [tokens]).to(torch.bfloat16)


def llama_decode(small: bool) -> Case:
    config = _llama_config(4, small)
    token = torch.randint(config.vocab_size, (1, 1))
    return Case(Decoding(config).eval(), [token]).to(torch.bfloat16)


def llama_train(small: bool) -> Case:
    config = _llama_config(2, small)
    inputs = [torch.randn(2, 16 if small else PROMPT, config.hidden_size) for _ in range(2)]
    return Case(LlamaLayers(config), inputs, trains=True).to(torch.bfloat16)


class Bert(nn.Module):
    def __init__(self, small: bool) -> None:
        import transformers

        super().__init__()
        sizes = {"hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 1}
        self.bert = transformers.BertModel(transformers.BertConfig(**(sizes if small else {})))

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        # When traced, the whole model may build a mask of ones and take a slower attention.
        hidden = self.bert.encoder(self.bert.embeddings(tokens)).last_hidden_state
        return hidden, self.bert.pooler(hidden)


def bert(small: bool) -> Case:
    tokens = torch.randint(30000, (2, 16) if small else (8, 128))
    return Case(Bert(small).eval(), [tokens]).to(torch.float16)


def _images(small: bool) -> Tensor:
    return torch.randn((4, 3, 64, 64) if small else (32, 3, 224, 224))


def _channels_last_f16(case: Case) -> Case:
    layout = torch.channels_last
    case.model.to(memory_format=layout)
    case.inputs[0] = case.inputs[0].contiguous(memory_format=layout)
    return case.to(torch.float16)


class VitLayer(nn.Module):
    """torchvision's is one opaque operator in inference, and transformers' varies by version."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Any:
        query, key, value = self.qkv(x).unflatten(2, (3, -1, 64)).permute(2, 0, 3, 1, 4).unbind()
        attended = functional.scaled_dot_product_attention(query, key, value)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Vit(nn.Module):
    def __init__(self, side: int, width: int, layers: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, 16, stride=16)
        self.token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.positions = nn.Parameter(0.02 * torch.randn(1, (side // 16) ** 2 + 1, width))
        self.layers = nn.Sequential(*(VitLayer(width) for _ in range(layers)), nn.LayerNorm(width))
        self.head = nn.Linear(width, 1000)

    def forward(self, images: Tensor) -> Any:
        x = self.patches(images).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(len(x), -1, -1), x], 1) + self.positions
        return self.head(self.layers(x)[:, 0])


def vit(small: bool) -> Case:
    model = Vit(64, 128, 1) if small else Vit(224, 768, 12)
    return _channels_last_f16(Case(model.eval(), [_images(small)]))


def convnext(small: bool) -> Case:
    from torchvision.models import convnext as family

    # The usual layer scale, 1e-6, would hide the blocks' errors.
    if small:
        stages = [family.CNBlockConfig(16, 32, 1), family.CNBlockConfig(32, None, 1)]
        model = family.ConvNeXt(stages, layer_scale=0.5)
    else:
        model = family.convnext_tiny(layer_scale=0.5)
    return _channels_last_f16(Case(model.eval(), [_images(small)]))


def _resnet(small: bool) -> Any:
    from torchvision.models import resnet as family

    model = family.ResNet(family.Bottleneck, [1, 1, 1, 1] if small else [3, 4, 6, 3])
    # Damped branches, as after training. Otherwise the net is chaotic, and rounding is magnified.
    for block in model.modules():
        if isinstance(block, family.Bottleneck):
            nn.init.constant_(block.bn3.weight, 0.25)
    return model


def resnet(small: bool) -> Case:
    model = _resnet(small)
    # The normalisations learn their statistics. With none, the values would outgrow f16.
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1
    model(_images(small)[:4])
    return _channels_last_f16(Case(model.eval(), [_images(small)]))


class Classifying(nn.Module):
    """The loss is scaled, as is usual in f16, so that gradients do not underflow."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        return 256 * functional.cross_entropy(self.model(images).float(), labels)


def resnet_train(small: bool) -> Case:
    images = _images(small)
    labels = torch.randint(1000, (len(images),))
    return _channels_last_f16(Case(Classifying(_resnet(small)), [images, labels], trains=True))


def sdxl(small: bool) -> Case:
    width, side, time, text = (64, 8, 32, 32) if small else (640, 64, 1280, 2048)
    inputs = [torch.randn(2, width, side, side), torch.randn(2, time), torch.randn(2, 77, text)]
    return _channels_last_f16(Case(Blocks(width, time, text).eval(), inputs))


# Those that take longest to compile come first.
NETWORKS: dict[str, Callable[[bool], Case]] = {
    "resnet-train": resnet_train,
    "llama-train": llama_train,
    "convnext": convnext,
    "resnet": resnet,
    "llama-prefill": llama_prefill,
    "llama-decode": llama_decode,
    "vit": vit,
    "bert": bert,
    "sdxl": sdxl,
}
