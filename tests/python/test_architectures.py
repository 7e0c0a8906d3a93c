"""ResNet-50 and BERT-base give the programs that follow from their papers' tables."""

import warnings

import pytest
import torch
import torchvision
import transformers

import tilewright as tw
import tilewright.torch


@pytest.fixture(scope="module")
def resnet():
    return torchvision.models.resnet50().eval()


class Bert(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = transformers.BertModel(transformers.BertConfig())

    def forward(self, tokens):
        return self.model(tokens).to_tuple()[:2]


@pytest.fixture(scope="module")
def bert():
    return Bert().eval()


def tasks_in_onnx(command, model, example, sizes):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            (example,),
            command.folder / "model.onnx",
            input_names=["x"],
            dynamic_axes={"x": {0: "batch"}},
            dynamo=False,
        )
    objects = command.objects(f"tasks model.onnx {sizes}")
    (command.folder / "model.onnx").unlink()
    return {tw.parse(each["workload"]): each["count"] for each in objects}


def launches(counts, *parts):
    """Of the programs that have all those parts."""
    return sum(n for one, n in counts.items() if all(part in one.text for part in parts))


def check_resnet(counts):
    """53 convolutions, of which 4 shortcuts have no activation; two poolings; a classifier.

    The first shortcut is short, and so joins the convolution that it is added to.
    """
    assert sum(counts.values()) == 52 + 2 + 1
    assert launches(counts, "conv: f32") == 52
    assert [n for each, n in counts.items() if each.text.count("= sum(") == 2] == [1]
    assert launches(counts, "conv: f32", "relu(") == 49
    assert launches(counts, "amax(") == 1


def test_resnet_from_pytorch(resnet):
    images = torch.zeros(2, 3, 224, 224).to(memory_format=torch.channels_last)
    tasks = tilewright.torch.tasks(resnet.to(memory_format=torch.channels_last), images)
    check_resnet(tasks.counts)
    assert launches(tasks.counts, "sqrt(") == 0, "no epilogue repeats a normalisation's root"
    assert tasks.left == []


def test_resnet_from_onnx(command, resnet):
    counts = tasks_in_onnx(command, resnet, torch.zeros(2, 3, 224, 224), "batch=1..32")
    check_resnet(counts)
    assert launches(counts, "size S0 in ") == 55


def test_bert_from_pytorch(bert, command):
    tasks = tilewright.torch.tasks(bert, torch.zeros(2, 128, dtype=torch.int64))
    assert launches(tasks.counts, "[i: 256, j: 2304] = sum(k: 768)") == 12
    assert launches(tasks.counts, "[i: 256, j: 768] = sum(k: 768) x") == 12
    assert launches(tasks.counts, "[i: 256, j: 3072] = sum(k: 768)", "gelu(") == 12
    assert launches(tasks.counts, "[i: 256, j: 768] = sum(k: 3072)") == 12
    assert launches(tasks.counts, "rsqrt(") == 25
    assert launches(tasks.counts, "pad(", "rsqrt(") == 1  # The embeddings and their norm.
    assert launches(tasks.counts, "x0[i, 0, k]", "tanh(") == 1
    assert launches(tasks.counts, "allow rescale", "strides [294912, 2304, 64, 1]") == 12
    assert (tasks.counts.total(), len(tasks.left)) == (86, 0)

    (command.folder / "bert.txt").write_text(str(tasks))
    listed = command.objects("tasks bert.txt")
    assert {tw.parse(each["workload"]): each["count"] for each in listed} == tasks.counts


def test_bert_from_onnx(command, bert):
    """The exporter spells out the attention of 12 heads."""
    counts = tasks_in_onnx(command, bert, torch.zeros(2, 128, dtype=torch.int64), "batch=1..8")
    assert launches(counts, "sum(k: 768) x", "let matmul") == 12 * 5 + 1, "heads lie side by side"
    assert launches(counts, "sum(k: 768) x", "tanh(") == 1
    assert launches(counts, "sum(k: 3072)") == 12
    assert launches(counts, "sum(k: 64)") == launches(counts, "sum(k: 128) x") == 12
    assert launches(counts, "amax(k: 128)", "exp(") == 12
    assert launches(counts, "rsqrt(") == 25
