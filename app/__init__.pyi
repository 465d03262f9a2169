from .inference.check import check as check
from .inference.errors import EvidenceError as EvidenceError
from .inference.errors import InputError as InputError
from .inference.errors import NoExactAnswerError as NoExactAnswerError
from .inference.fit import fit as fit
from .models.coin import Coin as Coin
from .models.hard_classifier import HardClassifier as HardClassifier
from .models.noisy_classifier import NoisyClassifier as NoisyClassifier
