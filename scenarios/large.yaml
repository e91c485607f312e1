# One federation of 1,000 hospitals in a pool of Ray actors. The bundled table gives each only a few patients:
# bring more with --set data.train=FILE --set data.test=FILE --set data.schema=FILE.
data: {train: nhanes/train.csv, test: nhanes/test.csv, schema: nhanes/columns.yaml}
hospitals: {count: 1000}
synthesizer: {discriminators: wide}
runtime: ray
