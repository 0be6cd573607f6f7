"""Report each district's use of power, month by month."""
import hashlib

import duckdb

TOTALS = """
    SELECT district, SUM(kwh) AS kwh
    FROM readings
    WHERE month = ?
    GROUP BY district
    ORDER BY district
"""


def main():
    con = duckdb.connect()
    con.execute("""
        CREATE TABLE readings AS
        SELECT i % 3 AS month, i % 40 AS district, 2 + sin(i) AS kwh FROM range(3000000) t(i)
    """)
    report = []
    for month in range(3):
        rows = con.execute(TOTALS, [month]).fetchall()
        print(f"month {month}: {sum(kwh for _, kwh in rows):,.0f} kWh")
        report += rows
    print("final", hashlib.sha256(repr(report).encode()).hexdigest()[:16])


if __name__ == "__main__":
    main()
