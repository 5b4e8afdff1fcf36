"""Where Django's formats for Chinese do not suit the admin."""

# Django groups no digits in Chinese, which makes token counts hard to read.
THOUSAND_SEPARATOR = ","
NUMBER_GROUPING = 3
# Django's first choice has slashes. A browser shows a date field with such a value as empty.
DATE_INPUT_FORMATS = ["%Y-%m-%d", "%Y/%m/%d"]
DATETIME_INPUT_FORMATS = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M", "%Y/%m/%d %H:%M"]
TIME_INPUT_FORMATS = ["%H:%M:%S", "%H:%M"]
