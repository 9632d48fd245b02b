SECRET_KEY = "tests"
USE_TZ = True
TIME_ZONE = "UTC"
