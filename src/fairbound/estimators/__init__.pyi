from .base import NoSolutionFound as NoSolutionFound
from .making import named_model as named_model
from .supervised import SeldonianClassifier as SeldonianClassifier
from .supervised import SeldonianRegressor as SeldonianRegressor
