from throttling.models.suppression import *
