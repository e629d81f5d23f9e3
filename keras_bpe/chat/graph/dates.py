"""Writes today's date in a graph, which knows only the seconds since 1970."""

import datetime
import time

import numpy as np
import tensorflow as tf

from keras_bpe.chat.declarative.form import DIRECTIVE, OF_THE_WEEKDAY, OF_THE_YEAR
from keras_bpe.tensors import arrays

_EPOCH, _DAY = datetime.date(1970, 1, 1), datetime.timedelta(1)
_NEW_YEARS = [datetime.date(year, 1, 1) for year in range(1970, 2200)]
_LEAP_YEAR = [datetime.date(2000, 1, 1) + day * _DAY for day in range(366)]
_WEEK = [_EPOCH + day * _DAY for day in range(7)]
_LEAP_DAY = 31 + 28


def today() -> tf.Tensor:
    """As days since 1970, in the time zone of the machine that builds the graph."""
    return tf.cast((tf.timestamp() + time.localtime().tm_gmtoff) // 86400, tf.int32)


def written(days: tf.Tensor, format: str) -> tf.Tensor:
    """As `strftime`. A directive is looked up by the year, the weekday or the day in the year."""
    starts = np.array([(date - _EPOCH).days for date in _NEW_YEARS], np.int32)
    year = arrays.count_up_to(tf.constant(starts), days[None])[0] - 1
    day = days - arrays.take(starts, year)
    skips_leap_day = tf.equal(arrays.take(np.diff(starts), year), 365) & (day >= _LEAP_DAY)
    day += tf.cast(skips_leap_day, tf.int32)

    def filled(directive: str) -> tf.Tensor:
        by_year, by_weekday = directive[-1] in OF_THE_YEAR, directive[-1] in OF_THE_WEEKDAY
        dates, at = (
            (_NEW_YEARS, year)
            if by_year
            else (_WEEK, days % 7)
            if by_weekday
            else (_LEAP_YEAR, day)
        )
        return tf.gather([date.strftime(directive) for date in dates], at)

    parts = DIRECTIVE.split(format)
    return tf.strings.join([filled(part) if at % 2 else part for at, part in enumerate(parts)])
