-- Customers and a year of orders for the demo's products. Odd ids are tenant 1's.
INSERT INTO customers
SELECT n, 2 - n % 2, 'Customer ' || n, (ARRAY['cafe', 'hotel', 'office'])[1 + n % 3], 'Lisbon', 'PT', current_date - 400 - n
FROM generate_series(1, 40) AS n;

INSERT INTO orders
SELECT n, 2 - n % 2, 'SO-' || 1000 + n, 1 + (n - 1) % 40, 'shipped', placed, placed + interval '1 day', n % 7 = 0, 0, NULL
FROM generate_series(1, 2000) AS n, LATERAL (SELECT now() - (2010 - n) * interval '4 hours') AS at (placed);

INSERT INTO order_lines
SELECT row_number() OVER (), orders.id, products.id, 1 + (orders.id + products.id) % 6, price
FROM orders JOIN products USING (tenant_id) WHERE (orders.id / 2 + products.id) % 3 = 0;

UPDATE orders SET total = (SELECT sum(quantity * unit_price) FROM order_lines WHERE order_id = orders.id);

CREATE ROLE reader LOGIN PASSWORD 'sample-password';
GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader;
CREATE ROLE ops LOGIN PASSWORD 'sample-ops-password';
CREATE SCHEMA AUTHORIZATION ops;
ANALYZE;
