CREATE TABLE customers (
    id INTEGER PRIMARY KEY,
    tenant_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    segment TEXT NOT NULL,
    city TEXT NOT NULL,
    country TEXT NOT NULL,
    customer_since DATE NOT NULL
);

CREATE TABLE products (
    id INTEGER PRIMARY KEY,
    tenant_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    category TEXT NOT NULL,
    price DECIMAL(8, 2) NOT NULL,
    cost DECIMAL(8, 2) NOT NULL
);

CREATE TABLE labels (id INTEGER PRIMARY KEY, name TEXT NOT NULL);

CREATE TABLE product_labels (
    product_id INTEGER NOT NULL REFERENCES products,
    label_id INTEGER NOT NULL REFERENCES labels,
    PRIMARY KEY (product_id, label_id)
);

CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    tenant_id INTEGER NOT NULL,
    number TEXT NOT NULL UNIQUE,
    customer_id INTEGER NOT NULL REFERENCES customers,
    status TEXT NOT NULL,
    placed_at DATETIME NOT NULL,
    shipped_at DATETIME,
    is_express BOOLEAN NOT NULL,
    total DECIMAL(10, 2) NOT NULL,
    internal_notes TEXT
);
CREATE INDEX orders_by_time ON orders (tenant_id, placed_at);
CREATE INDEX orders_by_customer ON orders (customer_id);

CREATE TABLE refunds (id INTEGER PRIMARY KEY, order_id INTEGER NOT NULL REFERENCES orders, cents INTEGER NOT NULL);

CREATE TABLE order_lines (
    id INTEGER PRIMARY KEY,
    order_id INTEGER NOT NULL REFERENCES orders,
    product_id INTEGER NOT NULL REFERENCES products,
    quantity INTEGER NOT NULL,
    unit_price DECIMAL(8, 2) NOT NULL
);
CREATE INDEX order_lines_by_order ON order_lines (order_id);
CREATE INDEX order_lines_by_product ON order_lines (product_id);

INSERT INTO products VALUES
    (1, 1, 'Harbour Espresso 1 kg', 'espresso', 21.50, 11.20),
    (2, 1, 'House Filter 1 kg', 'filter', 19.00, 9.80),
    (3, 1, 'Ethiopia Guji 1 kg', 'filter', 31.40, 18.10),
    (4, 1, 'Colombia Huila 1 kg', 'filter', 26.90, 15.30),
    (5, 1, 'Night Shift Decaf 1 kg', 'espresso', 24.75, 14.60),
    (6, 1, 'Cold Brew Concentrate 3 l', 'ready to drink', 28.00, 12.40),
    (7, 1, 'Kenya Nyeri 250 g', 'filter', 11.95, 6.70),
    (8, 1, 'Paper Filters, 500', 'supplies', 14.20, 8.90),
    (9, 2, 'Breakfast Blend 500 g', 'black', 16.80, 7.10),
    (10, 2, 'Earl Grey 500 g', 'black', 18.40, 8.00),
    (11, 2, 'Sencha 250 g', 'green', 22.10, 12.50),
    (12, 2, 'Café Matcha 200 g', 'green', 39.00, 24.30),
    (13, 2, 'Masala Chai 500 g', 'black', 19.60, 8.80),
    (14, 2, 'Roasted Oolong 250 g', 'oolong', 27.25, 15.90),
    (15, 2, 'Peppermint 250 g', 'herbal', 9.90, 3.60),
    (16, 2, 'Steel Strainers, 12', 'supplies', 24.00, 15.00);

INSERT INTO labels VALUES (1, 'organic'), (2, 'fair trade'), (3, 'single origin'), (4, 'caffeine free');

INSERT INTO product_labels VALUES
    (1, 2), (3, 1), (3, 3), (4, 2), (4, 3), (5, 4), (7, 3), (9, 2), (11, 1), (11, 3), (12, 1), (14, 3), (15, 1), (15, 4);
