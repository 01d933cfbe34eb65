"""A shop's event log: its column names, its event types and its unmerged entries."""

import pytest

from graphsvd.errors import InputError
from graphsvd.formats.reading import read
from tests.formats.support import get_entries

WEIGHTS = {"view": 1, "cart": 3}


@pytest.mark.parametrize(
    ("text", "value_name", "total"),
    [
        (
            "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country\n"
            "1,85A,RED MUG,6,2010-12-01 08:26:00,2.55,7.0,UK\n2,710,LAMP,2,2010-12-02 08:26:00,3.39,7.0,UK\n",
            "Quantity",
            8,
        ),
        (
            "event_time,event_type,product_id,category_id,brand,price,user_id,user_session\n"
            "2019-10-01 00:00:00 UTC,view,85A,21,acme,35.79,7,a-b\n2019-10-01 00:00:01 UTC,cart,710,20,,33.2,7,a-b\n",
            "",
            2,
        ),
    ],
)
def test_customer_and_item_are_found_by_name(saved, text, value_name, total):
    data = read(saved(text), need="interactions", times=True)
    assert (set(get_entries(data)), data.value_name) == ({("7", "85A"), ("7", "710")}, value_name)
    assert (data.matrix.sum(), len(data.times)) == (total, 2)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("user,item,event\nu,a,view\nu,a, Cart\nv,a,view\n", {}, (4, 1)),
        ("u,a,view\nu,a,cart\nv,a,view\n", {"header": False}, (4, 1)),
        ("p,q,r\nu,a,view\nu,a,cart\nv,a,view\n", {"columns": "p,q,r"}, (4, 1)),
        ("action,user,item,qty\nview,u,a,\ncart,u,a,2\nview,v,a,5\n", {}, (7, 5)),
        ("action,user,item,qty\nview,u,a,\ncart,u,a,2\nview,v,a,5\n", {"columns": "user,item"}, (4, 1)),
    ],
)
def test_event_weights_multiply_the_values(saved, text, options, expected):
    data = read(saved(text), event_weights=WEIGHTS, **options)
    assert (get_entries(data), data.has_values) == ({("u", "a"): expected[0], ("v", "a"): expected[1]}, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item,event\nu,a,view\nu,a,buy\n", "line 3, 'event': the event type 'buy' has no weight.*weight 0"),
        ("user,item,rating\nu,a,1\n", "no column of the event types"),
    ],
)
def test_unknown_event_types_are_rejected(saved, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(text), event_weights=WEIGHTS)


def test_kept_entries_are_in_file_order_with_final_indices(saved, small_blocks):
    path = saved("user,item,qty,time\n" + "v,b,2,10\nu,a,1,30\nv,b,4,20\n" * 50)
    entries = read(path, keep_entries=True, times=True, duplicates="last").entries
    assert [array.tolist() for array in entries] == [[1, 0, 1] * 50, [1, 0, 1] * 50, [2, 1, 4] * 50, [10, 30, 20] * 50]
    assert read(path).entries is None
