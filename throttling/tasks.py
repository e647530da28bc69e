from throttling.suppression import tasks
