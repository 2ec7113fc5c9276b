CREATE TABLE products (id integer PRIMARY KEY, name text NOT NULL, cents integer NOT NULL);
INSERT INTO products
  SELECT n, 'product ' || left(md5(n::text), 12), 100 + n * 7919 % 5000
  FROM generate_series(1, 8000) AS n;

CREATE TABLE orders (id integer PRIMARY KEY, product_ids integer[] NOT NULL);
INSERT INTO orders
  SELECT n, ARRAY(SELECT 1 + (n * 131 + item * 17) % 8000 FROM generate_series(1, 40) AS item)
  FROM generate_series(1, 1000) AS n;

ANALYZE;
