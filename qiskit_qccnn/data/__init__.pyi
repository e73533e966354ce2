from .dataset import Dataset as Dataset
from .dataset import Split as Split
from .dataset import load_dataset as load_dataset
from .pixels.preprocessing import Preprocessing as Preprocessing
from .settings import DataSettings as DataSettings
from .task import Task as Task
from .unlabelled import load_images as load_images
