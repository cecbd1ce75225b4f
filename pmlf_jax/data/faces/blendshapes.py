"""The face model's blendshapes: scores from 0 to 1 for facial movements, under ARKit's names."""

_PAIRED = (
    "browDown", "browOuterUp", "cheekSquint", "eyeBlink", "eyeLookDown", "eyeLookIn", "eyeLookOut", "eyeLookUp",
    "eyeSquint", "eyeWide", "jaw", "mouth", "mouthDimple", "mouthFrown", "mouthLowerDown", "mouthPress", "mouthSmile",
    "mouthStretch", "mouthUpperUp", "noseSneer",
)  # fmt: skip
_SINGLE = (
    "browInnerUp", "cheekPuff", "jawForward", "jawOpen", "mouthClose", "mouthFunnel", "mouthPucker", "mouthRollLower",
    "mouthRollUpper", "mouthShrugLower", "mouthShrugUpper",
)  # fmt: skip
# The names are in the order of the model's outputs, where they follow a score for the neutral face.
BLENDSHAPES = tuple(sorted([*_SINGLE, *(name + side for name in _PAIRED for side in ("Left", "Right"))]))

# This maps a blendshape to its usual action unit. The mapping is unofficial, and serves only stage 1's templates.
# The model's cheekSquint and noseSneer stay at about 0, so action units 6 and 9 are not measured.
ACTION_UNITS = {
    "browinnerup": 1, "browouterup": 2, "browdown": 4, "eyewide": 5, "eyesquint": 7, "mouthupperup": 10,
    "mouthsmile": 12, "mouthdimple": 14, "mouthfrown": 15, "mouthshruglower": 17, "mouthstretch": 20, "mouthpress": 23,
    "jawopen": 26, "eyeblink": 45,
}  # fmt: skip

# These landmarks are the input of the network that scores the blendshapes.
LANDMARKS = [
    0, 1, 4, 5, 6, 7, 8, 10, 13, 14, 17, 21, 33, 37, 39, 40, 46, 52, 53, 54, 55, 58, 61, 63, 65, 66, 67, 70, 78, 80, 81,
    82, 84, 87, 88, 91, 93, 95, 103, 105, 107, 109, 127, 132, 133, 136, 144, 145, 146, 148, 149, 150, 152, 153, 154,
    155, 157, 158, 159, 160, 161, 162, 163, 168, 172, 173, 176, 178, 181, 185, 191, 195, 197, 234, 246, 249, 251, 263,
    267, 269, 270, 276, 282, 283, 284, 285, 288, 291, 293, 295, 296, 297, 300, 308, 310, 311, 312, 314, 317, 318, 321,
    323, 324, 332, 334, 336, 338, 356, 361, 362, 365, 373, 374, 375, 377, 378, 379, 380, 381, 382, 384, 385, 386, 387,
    388, 389, 390, 397, 398, 400, 402, 405, 409, 415, 454, 466, *range(468, 478),
]  # fmt: skip
