"""ResNet-34 (He et al. 2016), with the tensor names of the ImageNet checkpoints."""

from collections import OrderedDict

from torch import Tensor, nn
from torch.nn import functional

_IMAGENET_CLASSES = 1000


class _ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(
                nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
            )

    def forward(self, features: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu()))
        return functional.relu(change + self.downsample(features))


def _stage(inputs: int, outputs: int, blocks: int) -> nn.Sequential:
    return nn.Sequential(
        _ResidualBlock(inputs, outputs), *(_ResidualBlock(outputs, outputs) for _ in range(blocks - 1))
    )


def resnet34() -> nn.Sequential:
    """Builds the network from three channels to ImageNet's logits."""
    layers = OrderedDict[str, nn.Module](
        conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(),
        maxpool=nn.MaxPool2d(3, 2, 1),
        layer1=_stage(64, 64, 3),
        layer2=_stage(64, 128, 4),
        layer3=_stage(128, 256, 6),
        layer4=_stage(256, 512, 3),
        mean=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        fc=nn.Linear(512, _IMAGENET_CLASSES),
    )
    return nn.Sequential(layers)


class Classifier(nn.Module):
    """Maps grey images to (batch, classes) logits. As in Laves' code, a layer follows ImageNet's last."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.resnet = resnet34()
        self.head = nn.Linear(_IMAGENET_CLASSES, classes)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.resnet(images.expand(-1, 3, -1, -1)))
        return logits
