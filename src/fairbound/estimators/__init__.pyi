from .base import NoSolutionFound as NoSolutionFound
from .classifier import SeldonianClassifier as SeldonianClassifier
from .making import named_model as named_model
from .regressor import SeldonianRegressor as SeldonianRegressor
