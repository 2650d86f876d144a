from tests.support.s3 import s3_server, s3_url  # noqa: F401
from tests.support.stores import store  # noqa: F401
